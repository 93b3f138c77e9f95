"""The numbers that describe a batch. Each public function here is a stage of the pipeline."""
