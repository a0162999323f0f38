# Fixed-width text from a payroll system, which reuses one name for each new batch.
extractions:
  - table: timesheets
    match: {glob: HOURS.TXT}
    replication: append
    widths: [6, 6, 8, 5, 1]
    columns:
      - {name: employee, column: A}
      - {name: cost_centre, column: B}
      - {name: day, column: C, type: DATE, format: "%d%m%Y"}
      - {name: hours, column: D, type: NUMERIC, replace: {regex: '(\d\d)$', with: '.$1'}}  # The point is implied.
      - {name: kind, column: E, map: {O: overtime, S: sick}, default: regular}
