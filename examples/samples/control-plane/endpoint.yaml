kind: SetApiEndpoint
endpoint: api.example.com:6443
