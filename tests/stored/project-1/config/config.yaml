{
 "models": [
  {
   "name": "ours",
   "backend": "openai",
   "model": "served",
   "api_url": "http://127.0.0.1:36493/v1",
   "repeats": 2,
   "segmenter": "box",
   "series": "training",
   "version": 1
  },
  {
   "name": "whole",
   "backend": "baseline",
   "tasks": [
    "bbox_rec"
   ]
  }
 ],
 "benchmarks": [
  {
   "name": "custom",
   "source": "toy/test.jsonl",
   "tasks": [
    "bbox_rec",
    "mask"
   ]
  }
 ]
}