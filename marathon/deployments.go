package marathon

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/marathonlb/marathon-lb/internal/marathonapi"
)

type wireDeployment struct {
	CurrentActions []struct {
		App string `json:"app"`
	} `json:"currentActions"`
}

// AppsInCurrentStep returns the ids of the apps that deployments are working on now. A
// deployment's other apps are done, or wait for a later step.
func (c *Client) AppsInCurrentStep(ctx context.Context) ([]string, error) {
	var ids []string
	err := c.api.Do(ctx, marathonapi.Request{
		Path:     "/v2/deployments",
		Decode:   func(r io.Reader) (err error) { ids, err = decodeCurrentStep(r); return err },
		IsAnswer: anyStatus,
	})
	if err != nil {
		return nil, fmt.Errorf("fetch deployments from %w", err)
	}
	return ids, nil
}

func decodeCurrentStep(r io.Reader) (ids []string, err error) {
	d := newReplyDecoder(r)
	var deployments []wireDeployment
	if d.PeekKind() == 'n' {
		return nil, errors.New("want a list, got null")
	}
	if err := d.finish(json.UnmarshalDecode(d.Decoder, &deployments)); err != nil {
		return nil, err
	}
	for _, deployment := range deployments {
		for _, action := range deployment.CurrentActions {
			if action.App != "" {
				ids = append(ids, action.App)
			}
		}
	}
	return ids, nil
}
