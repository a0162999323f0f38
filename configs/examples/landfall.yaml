# yaml-language-server: $schema=../landfall.schema.json
# Example feeds, each with its fixtures. Try: landfall test
sources:
  - {name: inbox, url: ./inbox}
include: [feeds/*.yaml]
