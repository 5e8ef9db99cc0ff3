service:
  annotations:
    chart: default
