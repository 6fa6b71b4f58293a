package config_test

import (
	"slices"
	"testing"
	"time"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/sdk"
)

func TestPlaceholdersAreExpanded(t *testing.T) {
	t.Setenv("APP_ENV", "prod")
	t.Setenv("EMPTY", "")
	t.Setenv("ODD", "${APP_ENV}")
	for written, want := range map[string]string{
		"/${APP_ENV}/": "/prod/", "${APP_ENV}${APP_ENV:x}": "prodprod", "${UNSET:a:b}": "a:b", "${EMPTY:x}": "x", "a${UNSET:}": "a",
		"${UNSET:${EMPTY:${APP_ENV}}}/": "prod/", "${APP_ENV:${UNSET}}": "prod", "${ODD}": "${APP_ENV}", `a\${b}`: "a${b}", "$a{b}$": "$a{b}$",
		"${app.env}": "prod", "${spring.application.name:x}": "billing-prod",
	} {
		got, err := load(t, prefix(written)+"spring:\n  application.name: billing-${APP_ENV}\n")
		if err != nil || got.Etcd.KeyPrefix != want {
			t.Errorf("%s: got %q and %v, want %q", written, got.Etcd.KeyPrefix, err, want)
		}
	}

	t.Setenv("COCO_LOCK_ETCD_KEY_PREFIX", "/${APP_ENV}/")
	t.Setenv("COCO_LOCK_ETCD_PASSWORD", "a${b")
	got, err := load(t, lockSection("enabled: ${UNSET:true}", "lease: ${UNSET:1m}", "etcd:", "  password: ${UNSET}", "  endpoints:", "  - ${APP_ENV}:1", "  - b:2"))
	testenv.Check(t, err)
	if !got.Enabled || got.Lease != time.Minute || got.Etcd.KeyPrefix != "/prod/" || got.Etcd.Password != "a${b" ||
		!slices.Equal(got.Etcd.Addresses, []string{"prod:1", "b:2"}) {
		t.Errorf("got %+v", got)
	}
}

func TestAPlaceholderWithNoValueIsAnError(t *testing.T) {
	t.Setenv("EMPTY", "")
	for file, says := range map[string]string{
		prefix("/${UNSET}/"):                            "${UNSET} is not set",
		prefix("/${EMPTY}/"):                            "${EMPTY} is not set",
		prefix("/${UNSET/"):                             "has no }",
		prefix("/${UNSET:-dev}/"):                       "${NAME:default}",
		prefix("${a}") + "a: ${b}\nb: ${a}\n":           "circle",
		"coco.lock.etcd.password: ${ETCD_PASSWORD}":     "${ETCD_PASSWORD} is not set",
		"coco.lock.etcd.password: ab${" + secret + "}c": "is not set",
	} {
		_, err := load(t, file)
		fails(t, err, sdk.ErrInvalidArgument, "line 1", "coco.lock.etcd.", says)
	}
}
