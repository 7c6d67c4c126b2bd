"""What the renal and the brain study share: pictures, their split, backbones and fine-tuning."""
