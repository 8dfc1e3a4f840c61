package appid

import "testing"

func TestBackendsLeadBackToTheirApps(t *testing.T) {
	for backend, want := range map[string]string{
		"shop_api_10000": "/shop/api", "east:shop_api_10000": "east:/shop/api", "east:shop_web": "east:/shop", "east:shop_index.1": "east:/shop",
		"marathon_http_in": "", "_80": "", "east:shop": "", "shop_": "",
	} {
		if got := OfBackend(backend); got != want {
			t.Errorf("%s leads to %q, want %q", backend, got, want)
		}
	}
}

// A deployment group's id comes from a label, and can have a colon.
func TestColonInAnIDNamesNoCluster(t *testing.T) {
	if id := "/east:/shop"; !IsMain(id) || Cluster(In("west", id)) != "west" {
		t.Errorf("%s passes for an app of the cluster %s", id, Cluster(id))
	}
}
