# ODinW-13: every object of each data set's classes.
models:
  - name: qwen3-vl-8b
    backend: openai
    model: Qwen/Qwen3-VL-8B-Instruct
    api_url: http://localhost:8000/v1

benchmarks:
  - name: odinw13
    splits: [test]
