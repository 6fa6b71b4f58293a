// Package onethread keeps a test program to one thread if it has the race detector.
//
// Every package whose tests use testing/synctest imports it. Go 1.26 runs all of a bubble's timers
// in one context of the race detector, and crashes if two threads run a timer at the same moment.
package onethread
