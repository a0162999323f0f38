taps:
  - name: crm
    type: contacts
    start_date: "2024-01-01T00:00:00Z"
    config: {url: "${CRM_URL}", key: "${CRM_KEY}"}
