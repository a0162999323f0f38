taps:
  - {name: wikipedia, type: wikipedia, schedule: "*/10 * * * *"}
