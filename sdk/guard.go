package sdk

import (
	"context"
	"fmt"
	"reflect"
)

// Guard returns fn wrapped in [Lock.Do], on the lock that key names for each argument.
//
// fn does not run if the key is bad or key panics ([ErrInvalidKey]), or if Out is a channel or an
// iterator ([ErrAsyncReturn]), whose work would go on after the lock was released. If the lock
// is lost, the caller gets fn's result along with [ErrLost].
func Guard[In, Out any](c *Client, key func(In) string,
	fn func(context.Context, In) (Out, error), opts ...Option,
) func(context.Context, In) (Out, error) {
	// Any valid name will do: each call puts in its own.
	template := c.Lock("-", opts...).handle
	unusable := template.invalid
	switch out := reflect.TypeFor[Out](); {
	case key == nil || fn == nil:
		unusable = errNilFunction
	case isAsync(out):
		unusable = fmt.Errorf("%w: the function returns %v", ErrAsyncReturn, out)
	}

	return func(ctx context.Context, in In) (out Out, err error) {
		var name string
		if err = unusable; err == nil {
			name, err = computeKey(c, key, in)
		}
		if err != nil {
			return out, &opError{"guard", label(reflect.TypeOf(fn).String()), err}
		}
		h := template
		h.resource.Name = name
		_, err = h.do(ctx, h.wait(), func(ctx context.Context) (err error) {
			out, err = fn(ctx, in)
			return err
		})
		return out, err
	}
}

func computeKey[In any](c *Client, key func(In) string, in In) (name string, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: the key function panicked: %v", ErrInvalidKey, p)
		}
	}()
	name = key(in)
	return name, c.checkKey("key", name)
}

func isAsync(t reflect.Type) bool {
	return t.Kind() == reflect.Chan || t.Kind() == reflect.Func && (t.CanSeq() || t.CanSeq2())
}
