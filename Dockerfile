ARG BUILD_IMAGE=docker.io/library/golang:1.26-bookworm
# It needs CA certificates, time zones, /tmp and, for DuckDB, libstdc++.
ARG RUN_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
# 0 leaves out the DuckDB target, and the image is smaller.
ARG CGO_ENABLED=1
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -ldflags '-s -w' -o /out/landfall ./cmd/landfall

FROM ${RUN_IMAGE}
COPY --from=build /out/landfall /usr/local/bin/landfall
USER 65532:65532
# Mount or copy landfall.yaml here.
WORKDIR /config
ENTRYPOINT ["/usr/local/bin/landfall"]
CMD ["serve"]
