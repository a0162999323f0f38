# A German web shop's daily export of the orders that changed.
extractions:
  - table: orders
    match: {regex: '^Bestellungen_(?P<day>\d{8})\.csv$'}
    expect: {schedule: "0 6 * * 1-5", within: 2h}
    replication: incremental
    order_by: day
    encoding: windows-1252
    decimal: ","
    date_order: dmy
    columns:
      - {name: order_id, header: Bestellnr., type: INTEGER, primary_key: true}
      - {name: customer, header: Kunde}
      - {name: postcode, header: PLZ}
      - {name: amount, header: Betrag, type: NUMERIC, strip: €}
      - {name: paid, header: Bezahlt, type: BOOLEAN, true_values: ja, false_values: nein}
      - {name: ordered_at, header: Bestellt am, type: TIMESTAMP, timezone: Europe/Berlin}
      - {name: exported, variable: day, type: DATE, format: "%Y%m%d"}
