package sdk_test

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/coco/coco/sdk"
)

// The test finds the types by following the results of the client's methods, so it covers new ones too.
func TestNilAndZeroReceiversReturnErrors(t *testing.T) {
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(pointer reflect.Type) {
		if seen[pointer] || pointer.Kind() != reflect.Pointer {
			return
		}
		seen[pointer] = true
		for method := range pointer.Methods() {
			for kind, receiver := range map[string]reflect.Value{"nil": reflect.Zero(pointer), "zero": reflect.New(pointer.Elem())} {
				t.Run(kind+" "+pointer.Elem().Name()+"."+method.Name, func(t *testing.T) {
					for _, result := range callWithGoodArguments(t, receiver.Method(method.Index)) {
						checkRefusal(t, result)
					}
				})
			}
			for result := range method.Type.Outs() {
				visit(result)
			}
		}
	}
	visit(reflect.TypeFor[*sdk.Client]())

	for _, loss := range []*sdk.Loss{nil, {}} {
		if !errors.Is(loss, sdk.ErrLost) || loss.Error() == "" {
			t.Errorf("%#v is no loss", loss)
		}
	}
	for _, c := range []*sdk.Client{nil, {}} {
		for _, err := range everyUse(t.Context(), c, "job") {
			checkRefusal(t, reflect.ValueOf(&err).Elem())
		}
	}
}

func callWithGoodArguments(t *testing.T, method reflect.Value) []reflect.Value {
	good := []any{t.Context(), "job", []string{"a", "b"}, 1, errWork}
	var arguments []reflect.Value
	for wanted := range method.Type().Ins() {
		argument := reflect.Zero(wanted)
		for _, value := range good {
			if reflect.TypeOf(value).AssignableTo(wanted) {
				argument = reflect.ValueOf(value)
			}
		}
		if wanted.Kind() == reflect.Func {
			argument = reflect.MakeFunc(wanted, func([]reflect.Value) []reflect.Value { panic("the function was called") })
		}
		arguments = append(arguments, argument)
	}
	if method.Type().IsVariadic() {
		return method.CallSlice(arguments)
	}
	return method.Call(arguments)
}

// checkRefusal checks a result that can carry an error: an error, a context or an iterator.
func checkRefusal(t *testing.T, result reflect.Value) {
	t.Helper()
	var err error
	switch {
	case result.Type() == reflect.TypeFor[error]():
		err, _ = reflect.TypeAssert[error](result)
	case result.Type() == reflect.TypeFor[context.Context]():
		err = context.Cause(result.Interface().(context.Context))
	case result.Kind() == reflect.Func:
		for _, yielded := range result.Seq2() {
			err, _ = reflect.TypeAssert[error](yielded)
		}
	default:
		return
	}
	if !errors.Is(err, sdk.ErrInvalidArgument) || err.Error() == "" {
		t.Errorf("got %v, want ErrInvalidArgument", err)
	}
}
