#include "gateway/broker/http2_filter.h"

#include <nghttp2/nghttp2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

#define FRAME_HEADER_BYTES 9
#define PRIORITY_BYTES 5
#define STREAM_ID_MASK 0x7fffffffU
/* The server's own limit is not seen. A table that is larger than its reads the same. */
#define MAX_TABLE_BYTES (64 << 10)
/* One byte of a block can stand for a whole table's worth. */
#define MAX_FIELDS_BYTES (256 << 10)

struct frame_header {
	size_t length;
	uint8_t type, flags;
	uint32_t stream;
};

struct http2_filter {
	http2_judge *accepts;
	void *owner;
	nghttp2_hd_inflater *inflater;
	size_t payload_left; /* of a frame that passes unread */
	uint32_t last_stream;
	struct block {
		uint32_t stream;
		size_t parsed; /* of the bytes that are held; 0 between blocks */
		size_t fields_bytes;
		bool is_request, has_authority, is_connect, has_protocol;
	} block;
};

struct http2_filter *http2_filter_new(http2_judge *accepts, void *owner)
{
	struct http2_filter *filter = memory_zeroed(sizeof(*filter));

	filter->accepts = accepts;
	filter->owner = owner;
	if (nghttp2_hd_inflate_new(&filter->inflater) ||
	    nghttp2_hd_inflate_change_table_size(filter->inflater, MAX_TABLE_BYTES))
		abort();
	return filter;
}

void http2_filter_free(struct http2_filter *filter)
{
	if (filter)
		nghttp2_hd_inflate_del(filter->inflater);
	free(filter);
}

static bool equals(const uint8_t *bytes, size_t length, const char *text)
{
	return length == strlen(text) && !memcmp(bytes, text, length);
}

/* A proxy that rewrites the request as HTTP/1 must find no second host in it. */
static bool take_field(struct http2_filter *filter, const nghttp2_nv *field)
{
	struct block *block = &filter->block;
	const uint8_t *name = field->name, *value = field->value;

	block->fields_bytes += field->namelen + field->valuelen;
	if (block->fields_bytes > MAX_FIELDS_BYTES ||
	    !nghttp2_check_header_name(name, field->namelen) ||
	    !nghttp2_check_header_value(value, field->valuelen))
		return false;
	block->is_request |= *name == ':';
	block->has_protocol |= equals(name, field->namelen, ":protocol");
	if (equals(name, field->namelen, ":method")) {
		block->is_connect |= equals(value, field->valuelen, "CONNECT");
		return nghttp2_check_method(value, field->valuelen);
	}
	if (equals(name, field->namelen, ":path"))
		return field->valuelen && (*value == '/' || equals(value, field->valuelen, "*")) &&
		       nghttp2_check_path(value, field->valuelen);
	if (equals(name, field->namelen, ":scheme"))
		return nghttp2_check_method(value, field->valuelen);
	if (!equals(name, field->namelen, ":authority") && !equals(name, field->namelen, "host"))
		return true;
	block->has_authority = true;
	return filter->accepts(filter->owner, (const char *)value, field->valuelen);
}

static bool take_fragment(struct http2_filter *filter, const uint8_t *bytes, size_t length,
			  bool is_last)
{
	for (;;) {
		nghttp2_nv field;
		int flags = 0;
		ssize_t used = nghttp2_hd_inflate_hd2(filter->inflater, &field, &flags, bytes,
						      length, is_last);

		if (used < 0 || ((flags & NGHTTP2_HD_INFLATE_EMIT) && !take_field(filter, &field)))
			return false;
		bytes += used;
		length -= (size_t)used;
		if (flags & NGHTTP2_HD_INFLATE_FINAL)
			return !nghttp2_hd_inflate_end_headers(filter->inflater);
		if (!(flags & NGHTTP2_HD_INFLATE_EMIT) && !length)
			return !is_last;
	}
}

static bool take_frame(struct http2_filter *filter, struct frame_header header,
		       const uint8_t *payload)
{
	size_t before = 0, padding = 0;

	if (header.type == NGHTTP2_HEADERS) {
		if (header.flags & NGHTTP2_FLAG_PADDED)
			padding = header.length ? payload[before++] : 1;
		if (header.flags & NGHTTP2_FLAG_PRIORITY)
			before += PRIORITY_BYTES;
		filter->block = (struct block){.stream = header.stream,
					       .is_request = header.stream > filter->last_stream};
		filter->last_stream = MAX(filter->last_stream, header.stream);
	}
	return header.stream == filter->block.stream && before + padding <= header.length &&
	       take_fragment(filter, payload + before, header.length - before - padding,
			     header.flags & NGHTTP2_FLAG_END_HEADERS);
}

/* With :protocol a CONNECT is a websocket (RFC 8441), and no tunnel. */
static bool accepts_block(const struct http2_filter *filter)
{
	const struct block *block = &filter->block;

	if (block->is_connect && !block->has_protocol)
		return false;
	return !block->is_request || block->has_authority || filter->accepts(filter->owner, "", 0);
}

static struct frame_header read_header(const uint8_t *bytes)
{
	uint32_t stream = (uint32_t)bytes[5] << 24 | bytes[6] << 16 | bytes[7] << 8 | bytes[8];

	return (struct frame_header){(size_t)bytes[0] << 16 | bytes[1] << 8 | bytes[2], bytes[3],
				     bytes[4], stream & STREAM_ID_MASK};
}

static ssize_t pass_payload(struct http2_filter *filter, size_t length)
{
	length = MIN(length, filter->payload_left);
	filter->payload_left -= length;
	return (ssize_t)length;
}

ssize_t http2_filter_pass(struct http2_filter *filter, const char *held, size_t length)
{
	if (filter->payload_left)
		return pass_payload(filter, length);
	for (size_t at = filter->block.parsed; length - at >= FRAME_HEADER_BYTES;) {
		const uint8_t *frame = (const uint8_t *)held + at;
		struct frame_header header = read_header(frame);

		if ((header.type == NGHTTP2_CONTINUATION) != (at > 0) ||
		    header.type == NGHTTP2_PUSH_PROMISE)
			return -1;
		if (!at && header.type != NGHTTP2_HEADERS) {
			filter->payload_left = FRAME_HEADER_BYTES + header.length;
			return pass_payload(filter, length);
		}
		at += FRAME_HEADER_BYTES + header.length;
		if (at > length)
			break;
		if (!take_frame(filter, header, frame + FRAME_HEADER_BYTES))
			return -1;
		filter->block.parsed = header.flags & NGHTTP2_FLAG_END_HEADERS ? 0 : at;
		if (!filter->block.parsed)
			return accepts_block(filter) ? (ssize_t)at : -1;
	}
	return 0;
}
