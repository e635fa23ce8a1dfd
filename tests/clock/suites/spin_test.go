package spin

import "testing"

func spin()

func BenchmarkSpin(b *testing.B) {
	for i := 0; i < b.N; i++ {
		spin()
	}
}
