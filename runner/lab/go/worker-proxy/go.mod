module kuberefit/lab/worker-proxy

go 1.26.8

tool kuberefit/lab/worker-proxy
