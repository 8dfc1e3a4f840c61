package stats

import (
	"slices"
	"strings"
	"testing"
)

func TestColumnsAreFoundByName(t *testing.T) {
	want := []Server{{Backend: "shop_80", Name: "a", State: Up, Pending: 5, Status: "UP"}, {Backend: "shop_80", Name: "b", State: Maint, Status: "MAINT"}}
	for name, text := range map[string]string{
		"few columns": "# pxname,svname,qcur,scur,status,\nshop_80,FRONTEND,,9,OPEN,\nshop_80,sock-1,,9,OPEN,\n" +
			"shop_80,a,2,3,UP,\nshop_80,b,,0,MAINT,\nshop_80,BACKEND,0,3,UP,\n\n",
		"another order, and titles that are no names": "# status,-,scur,h2_x,qcur,-,svname,pxname\r\n" +
			"UP,-,3,\"Layer7, \"\"odd\"\"\",2,-,a,shop_80\r\nMAINT,-,0,it's 5\",0,-,b,shop_80,extra\r\n",
	} {
		if got, err := Read(strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestCheckIsToldInHAProxysWords(t *testing.T) {
	const start = "# pxname,svname,qcur,scur,status,addr,check_desc,check_code,last_chk\nshop_80,a,0,0,DOWN,[::1]:80,"
	for fields, want := range map[string]string{
		`Layer7 wrong status,503,"Busy, sorry"`:         "Layer7 wrong status: 503 Busy, sorry",
		"Layer4 connection problem,,Connection refused": "Layer4 connection problem: Connection refused",
		"Layer7 wrong status,0,":                        "Layer7 wrong status",
		"Layer4 timeout,,":                              "Layer4 timeout",
		",,":                                            "",
	} {
		if got, err := Read(strings.NewReader(start + fields)); err != nil || got[0].Check != want || got[0].Address != "[::1]:80" {
			t.Errorf("%s: got %+v, %v", fields, got, err)
		}
	}
}

func TestStatusesSayWhetherAServerGetsRequests(t *testing.T) {
	for status, want := range map[string]State{
		"UP": Up, "no check": Up, "UP 1/3": Unconfirmed, "UP -1/3": Unconfirmed, "UP 0/3": Unconfirmed,
		"DOWN": Down, "DOWN 1/2": Down, "DOWN (agent)": Down,
		"MAINT": Maint, "MAINT (via a/b)": Maint, "MAINT (resolution)": Maint,
		"DRAIN": Sticky, "NOLB 1/2": Sticky, "NOVEL": Sticky,
	} {
		if got := stateOf(status); got != want {
			t.Errorf("%q: got %v, want %v", status, got, want)
		}
	}
}

func TestOtherTextIsRefused(t *testing.T) {
	const header = "# pxname,svname,qcur,scur,status,\n"
	for text, want := range map[string]string{
		"":                            `no column "pxname"`,
		"<html><body>Welcome</body>":  `no column "pxname"`,
		"# pxname,svname,qcur,scur\n": `no column "status"`,
		header + "shop_80,a,0":        "line 2: the row is cut short",
		header + "shop_80,a,0,x,UP,":  `line 2: want a count, got "x"`,
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
