# With no `subnets`, they are chosen.
kind: SetLoadBalancerSubnets
service: kommander/kommander-traefik
