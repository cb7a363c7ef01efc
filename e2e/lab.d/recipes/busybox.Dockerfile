# The pod sandbox, and a workload for tests. It idles, and ends at once when asked.
FROM scratch
COPY . /
ENV PATH=/bin
CMD ["sh", "-c", "trap 'exit 0' TERM INT; sleep 2147483647 & wait"]
