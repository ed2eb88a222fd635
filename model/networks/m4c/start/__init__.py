"""What a new M4C is made from: its sizes and vocabulary, a pretrained encoder, or a checkpoint of MMF's."""
