package mysql

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/drivers"
)

func (*dialect) LimitIdle(ctx context.Context, s *drivers.Session, limit time.Duration) (func(context.Context, *drivers.Session, error) error, error) {
	_, err := s.ExecContext(ctx, fmt.Sprintf("SET @weir_wait_timeout = @@SESSION.wait_timeout, SESSION wait_timeout = %.0f", math.Ceil(limit.Seconds())))
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, s *drivers.Session, _ error) error {
		_, err := s.ExecContext(ctx, "SET SESSION wait_timeout = @weir_wait_timeout, @weir_wait_timeout = NULL")
		return err
	}, nil
}
