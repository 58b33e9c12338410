package wire

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/sensor"
	"github.com/weir/weir/sensor/internal/fault"
)

// Readings reads the body of a write: one record or an array, in the present form or the older one.
func Readings(body []byte, zone *time.Location) ([]sensor.Reading, error) {
	if !json.Valid(body) || !utf8.Valid(body) {
		return nil, Decode("", body, new(json.RawMessage))
	}
	root := gjson.ParseBytes(body)
	if !root.IsArray() {
		r, err := reading(root, zone)
		return []sensor.Reading{r}, err
	}
	var readings []sensor.Reading
	for _, node := range root.ForEach {
		r, err := reading(node, zone)
		if err != nil {
			return nil, fmt.Errorf("record [%d]: %w", len(readings), err)
		}
		readings = append(readings, r)
	}
	return readings, nil
}

func reading(node gjson.Result, zone *time.Location) (r sensor.Reading, err error) {
	if !node.IsObject() {
		return r, fault.Invalid("a record must be an object with fieldGroupId, sampleTime and fields")
	}
	r.Values = map[string]sensor.Value{}
	for key, value := range node.ForEach {
		switch key.Str {
		case "fieldGroupId":
			r.Model, err = name(key.Str, value)
		case "deviceId":
			r.Station, err = name(key.Str, value)
		case "sampleTime":
			r.Time, err = readingTime(key.Str, value, zone)
		case "fields":
			err = addValues(r.Values, key.Str, "fieldId", "fieldValue", value)
		case "sensorData":
			err = addValues(r.Values, key.Str, "sensorId", "sensorValue", value)
		}
		if err != nil {
			return r, err
		}
	}
	switch {
	case r.Model == "" && r.Station == "":
		return r, fault.Invalid("fieldGroupId is required")
	case r.Time.IsZero():
		return r, fault.Invalid("sampleTime is required")
	case len(r.Values) == 0:
		return r, fault.Invalid("fields (or sensorData) is required, and must not be empty")
	}
	return r, nil
}

func name(path string, node gjson.Result) (string, error) {
	if node.IsBool() || node.Type == gjson.JSON {
		return "", fault.Invalid("%s must be a string", path)
	}
	return node.String(), nil
}

func addValues(values map[string]sensor.Value, path, idKey, valueKey string, list gjson.Result) error {
	if !list.IsArray() {
		return fault.Invalid("%s must be an array", path)
	}
	for index, item := range list.ForEach {
		var id, node gjson.Result
		for key, member := range item.ForEach {
			switch key.Str {
			case idKey:
				id = member
			case valueKey:
				node = member
			}
		}
		_, twice := values[id.Str]
		v, ok := value(node)
		switch {
		case id.Type != gjson.String:
			return fault.Invalid("%s[%d].%s must be a string", path, index.Int(), idKey)
		case twice:
			return fault.Invalid("%s[%d].%s: %q is there twice", path, index.Int(), idKey, id.Str)
		case !ok:
			return fault.Invalid("%s[%d].%s of %s must be a finite number, a string, a boolean or null", path, index.Int(), valueKey, id.Str)
		}
		values[id.Str] = v
	}
	return nil
}

func value(node gjson.Result) (v sensor.Value, ok bool) {
	switch {
	case node.Type == gjson.String:
		return sensor.Text(node.Str), true
	case node.Type != gjson.Number:
		return v, node.Exists() && v.UnmarshalJSON([]byte(node.Raw)) == nil
	case !strings.ContainsAny(node.Raw, ".eE"):
		if n, err := strconv.ParseInt(node.Raw, 10, 64); err == nil {
			return sensor.Int(n), true
		}
		return sensor.Text(node.Raw), true // A long station code keeps its digits.
	}
	return sensor.Float(node.Num), !math.IsInf(node.Num, 0)
}
