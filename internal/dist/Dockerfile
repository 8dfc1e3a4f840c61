# From the top of the checkout: docker build -f internal/dist/Dockerfile -t marathon-lb .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN make .bin/marathon-lb .bin/kube-sync

FROM haproxy:3.4
# Root, as in the original's image: it binds ports 80 and 443 and writes /etc/ssl/cert.pem.
USER root
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /src/.bin/marathon-lb /usr/local/bin/marathon-lb
COPY --from=build /src/.bin/kube-sync /usr/local/bin/kube-sync
COPY internal/dist/links /tmp/links
RUN /tmp/links /usr/local/bin/marathon-lb /marathon-lb && rm /tmp/links
WORKDIR /marathon-lb

EXPOSE 80 443 9090 9091
# The base image stops with SIGUSR1, which makes the balancer reload.
STOPSIGNAL SIGTERM
ENTRYPOINT ["/marathon-lb/run"]
CMD ["sse", "--health-check", "--group", "external"]
