# A REST API that is paged by a cursor, with the lines of each invoice at an address of their own.
taps:
  - name: shop
    type: rest
    base_url: https://api.example.com/v1
    auth: {type: bearer, token: "${SHOP_TOKEN}"}
    start_date: "2026-01-01T00:00:00Z"
    streams:
      - name: invoices
        path: /invoices
        records: results
        params: {updatedSince: "{{bookmark}}"}
        paginate: {type: cursor, from: next_cursor, param: cursor}
        replication: incremental
        primary_key: id
        replication_key: updated_at
        children:
          - {name: invoice_lines, path: "/invoices/{{parent.id}}/lines", replication: incremental, primary_key: line}
