apiVersion: v2
name: traefik
version: 1.2.3
description: One Service, which takes its annotations as the Traefik chart does.
