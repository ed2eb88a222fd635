"""What a new M4C is made from: its sizes and vocabulary, a pretrained encoder, or a checkpoint of MMF's."""

from m4c.model.networks.m4c.sizes import PHOC_BITS as PHOC_BITS
