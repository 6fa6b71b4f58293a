package config_test

import (
	"context"
	"log"

	"github.com/coco/coco/config"
	"github.com/coco/coco/sdk"
)

func Example() {
	ctx := context.Background()
	cfg, err := config.Load("application.yaml")
	if err != nil {
		log.Fatal(err)
	}
	coco, err := config.Open(ctx, cfg, config.WithOptions(sdk.WithOwner("billing-1")))
	if err != nil {
		log.Fatal(err)
	}
	defer coco.Close()
}
