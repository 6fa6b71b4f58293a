package redisstore_test

import (
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/redisstore"
	"github.com/coco/coco/sdk"
)

func ExampleNew() {
	st, err := redisstore.New(redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"}))
	if err != nil {
		log.Fatal(err)
	}
	coco, err := sdk.New(st)
	if err != nil {
		log.Fatal(err)
	}
	defer coco.Close()
}

func ExampleNewFailoverClient() {
	client := redisstore.NewFailoverClient(&redis.FailoverOptions{
		MasterName:    "mymaster",
		SentinelAddrs: []string{"sentinel-1:26379", "sentinel-2:26379", "sentinel-3:26379"},
	})
	st, err := redisstore.New(client)
	if err != nil {
		log.Fatal(err)
	}
	coco, err := sdk.New(st)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	defer coco.Close()
}
