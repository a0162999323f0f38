# A bank statement with header, detail and trailer records. The trailer's count and sum must agree.
extractions:
  - table: bank_lines
    match: {glob: STMT_*.csv}
    replication: per_file
    variables: [{name: account, cell: B1}]
    where: {column: A, is: ^D$}
    control: {row: ^T$, count: B, sum: {amount: C}}
    columns:
      - {name: account, variable: account}
      - {name: booked, column: B, type: DATE, format: "%Y%m%d"}
      - {name: amount, column: C, type: NUMERIC}
      - {name: reference, column: D}
