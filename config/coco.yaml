# COCO val2017: every object of its 80 classes.
models:
  - name: qwen3-vl-8b
    backend: openai
    model: Qwen/Qwen3-VL-8B-Instruct
    api_url: http://localhost:8000/v1

benchmarks:
  - name: coco
