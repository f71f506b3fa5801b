"""A build, stage by stage: plan, tokenise, choose documents, write shards, publish."""
