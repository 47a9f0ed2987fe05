{
 "models": [
  {
   "name": "stopped",
   "backend": "openai",
   "model": "stopped",
   "api_url": "http://127.0.0.1:36493/v1",
   "concurrency": 1,
   "price": {
    "input": 1000,
    "output": 0
   },
   "max_cost": 0.25
  }
 ],
 "benchmarks": [
  {
   "name": "custom",
   "source": "toy/test.jsonl"
  }
 ]
}