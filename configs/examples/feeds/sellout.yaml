# A retailer's weekly report: a column per store, subtotals per brand, and the week in a cell.
extractions:
  - table: sellout
    match: {starts_with: sellout}
    variables: [{name: week, cell: B1, regex: 'ending (.*)'}]
    replication: full_table
    replace_by: week  # A week that is sent again replaces only that week.
    where: {column: A, not: ^Subtotal}
    stop_at: ^Grand total$
    unpivot: {headers: '^Store ', name: store, value: units, type: INTEGER}
    columns:
      - {name: brand, fill_down: true}
      - {name: ean}
      - {name: week, variable: week, type: DATE, date_order: dmy}
