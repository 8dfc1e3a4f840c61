package labels

import (
	"regexp"
	"strconv"
	"strings"
)

var percentForm = regexp.MustCompile(`^[0-9]{1,3}(\.[0-9]{1,2})?$`)

// ParsePercent reads a value of TRAFFIC_PERCENT.
func ParsePercent(value string) (float64, error) {
	number := trim(strings.TrimSuffix(value, "%"))
	percent, _ := strconv.ParseFloat(number, 64)
	if !percentForm.MatchString(number) || percent > 100 {
		return 0, badValue(value, "a number from 0 to 100 with at most two decimals, such as 5 or 0.25")
	}
	return percent, nil
}

func setTrafficPercent(d *draft, value string) error {
	percent, err := ParsePercent(value)
	d.TrafficPercent = &percent
	return err
}
