// Package dashboard_test checks the shipped dashboards against Grafana's schema.
package dashboard_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/plugins"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
)

func init() {
	plugins.RegisterDefaultPlugins()
}

type schema interface {
	UnmarshalJSONStrict([]byte) error
	Validate() error
}

func conform(raw []byte, value schema) error {
	err := value.UnmarshalJSONStrict(raw)
	// For a sound panel, the SDK returns an empty list of faults rather than nil.
	if faults, listed := err.(cog.BuildErrors); err != nil && (!listed || len(faults) > 0) {
		return err
	}
	return value.Validate()
}

// The SDK's check of a dashboard lets through an unknown panel type, and anything
// in a query or a field configuration, so those are checked one by one.
func checkPanel(raw []byte) error {
	var panel dashboard.Panel
	if err := conform(raw, &panel); err != nil {
		return err
	}
	if _, known := cog.ConfigForPanelcfgVariant(panel.Type); !known {
		return fmt.Errorf("unknown panel type %q", panel.Type)
	}
	var parts struct {
		FieldConfig json.RawMessage
		Targets     []json.RawMessage
	}
	if err := json.Unmarshal(raw, &parts); err != nil {
		return err
	}
	faults := []error{conform(parts.FieldConfig, &dashboard.FieldConfigSource{})}
	for _, target := range parts.Targets {
		// The SDK has no schema for SQL queries.
		if !strings.Contains(string(target), `"rawSql"`) {
			faults = append(faults, conform(target, &prometheus.Dataquery{}))
		}
	}
	return errors.Join(faults...)
}

func check(raw []byte) error {
	var parts struct{ Panels []json.RawMessage }
	if err := json.Unmarshal(raw, &parts); err != nil {
		return err
	}
	faults := []error{conform(raw, &dashboard.Dashboard{})}
	for index, panel := range parts.Panels {
		if err := checkPanel(panel); err != nil {
			faults = append(faults, fmt.Errorf("panel %d: %w", index, err))
		}
	}
	return errors.Join(faults...)
}

const metrics, fleet = "dashboards/tracing-llm.json", "fleet/tracing-llm-fleet.json"

func shipped(t *testing.T, path string) string {
	t.Helper()
	raw, err := os.ReadFile("../../../deploy/grafana/" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(raw)
}

func TestDashboardsMatchSchema(t *testing.T) {
	for _, path := range []string{metrics, fleet} {
		if err := check([]byte(shipped(t, path))); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestDamagedDashboardIsRefused(t *testing.T) {
	for _, damage := range []struct{ name, from, to, complaint string }{
		{"dashboard field", `"refresh": "10s"`, `"refersh": "10s"`, "refersh"},
		{"variable field", `"includeAll"`, `"includeEvery"`, "includeEvery"},
		{"panel type", `"type": "stat"`, `"type": "stats"`, "stats"},
		{"panel option", `"graphMode"`, `"graphStyle"`, "graphStyle"},
		{"field default", `"noValue"`, `"noValues"`, "noValues"},
		{"custom field option", `"drawStyle"`, `"drawingStyle"`, "drawingStyle"},
		{"query field", `"legendFormat"`, `"legendText"`, "legendText"},
		{"type of a value", `"instant": true`, `"instant": "yes"`, "instant"},
		{"value out of range", `"w": 24`, `"w": 25`, "<= 24"},
	} {
		t.Run(damage.name, func(t *testing.T) {
			err := check([]byte(strings.Replace(shipped(t, metrics), damage.from, damage.to, 1)))
			if err == nil || !strings.Contains(err.Error(), damage.complaint) {
				t.Fatalf("want a complaint about %q, got: %v", damage.complaint, err)
			}
		})
	}
}
