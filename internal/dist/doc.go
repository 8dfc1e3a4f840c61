// Package dist holds what the packages and the image are made of, and their tests.
package dist
