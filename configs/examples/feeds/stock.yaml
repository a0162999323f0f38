# A warehouse operator's nightly zip, with a snapshot for each site.
extractions:
  - table: stock
    match: {regex: '^stock_(?P<site>[a-z]+)_(?P<day>\d{4}-\d\d-\d\d)\.'}
    replication: full_table
    replace_by: site
    order_by: day  # A late file for an earlier day changes nothing.
    null_values: n/a
    columns:
      - {name: site, variable: site}
      - {name: day, variable: day, type: DATE}
      - {name: sku, required: true}
      - {name: on_hand, header: [On hand, Qty], type: INTEGER}
      - {name: best_before, type: DATE, optional: true}
