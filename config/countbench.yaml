# CountBench: how many of a thing an image shows.
models:
  - name: qwen3-vl-8b
    backend: openai
    model: Qwen/Qwen3-VL-8B-Instruct
    api_url: http://localhost:8000/v1

benchmarks:
  - name: countbench
