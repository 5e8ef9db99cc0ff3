kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
        - name: web
          env:
            - {name: COLOUR, value: green}
            - {name: CACHE, value: "on"}
