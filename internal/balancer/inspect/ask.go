package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
)

const (
	// ExplainRoute takes the parameter "target", and answers in text.
	ExplainRoute = "/_mlb/explain"
	// ExplanationHeader tells that answer from the page of an app that takes any path.
	ExplanationHeader = "X-Marathon-Lb-Explanation"
)

// AskBalancers writes what each balancer says of a target. One that fails does not keep the others from answering.
func AskBalancers(ctx context.Context, fleet *remote.Fleet, target Target, w io.Writer) error {
	balancers, err := fleet.Find(ctx)
	if err != nil {
		return err
	}
	type answer struct {
		text string
		err  error
	}
	var texts []string
	var errs []error
	for i, a := range remote.AskAll(balancers, func(b remote.Balancer) answer {
		text, err := ask(ctx, b, target)
		return answer{text, err}
	}) {
		switch {
		case a.err != nil:
			errs = append(errs, a.err)
		case len(balancers) > 1:
			texts = append(texts, fmt.Sprintf("At %s: %s", balancers[i], a.text))
		default:
			texts = append(texts, a.text)
		}
	}
	_, err = io.WriteString(w, strings.Join(texts, "\n"))
	return errors.Join(append(errs, err)...)
}

func ask(ctx context.Context, b remote.Balancer, target Target) (string, error) {
	answer, header, err := b.Text(ctx, ExplainRoute+"?target="+url.QueryEscape(target.String()))
	if err != nil {
		return "", err
	}
	if header.Get(ExplanationHeader) == "" {
		return "", fmt.Errorf("%s does not answer as a balancer; name the stats port, which is 9090 by default", b)
	}
	var text strings.Builder
	for line := range strings.Lines(answer) {
		text.WriteString(Printable(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return text.String(), nil
}
