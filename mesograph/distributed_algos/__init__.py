"""The mathematics on partitioned matrices. It knows nothing of files or terminals."""
