disable: [traefik]
