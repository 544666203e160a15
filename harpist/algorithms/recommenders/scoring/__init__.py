"""The parts with which a trained model scores and ranks items. None of them needs a job."""
