// Package bench measures the balancer and Traefik side by side on the simulator. `make bench` runs it.
package bench
