"""The demo and the benchmarks that run in labs. Start them with tools/demo and tools/bench/run."""
