name: orders
description: A Flink job that keeps its state when the jar changes.
runtime: nodejs
