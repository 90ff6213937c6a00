// The run directory's small files, which shell code writes or reads: `key=value` lines between
// `schema=1` and a lone `.`, so that a cut file is never taken for a whole one.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/records.hpp"

namespace hpclaunch::store {

using Fields = std::map<std::string, std::string>;

/// A value with several lines repeats its key.
std::string encode_fields(const Fields& fields);
/// No value when the file is damaged. Throws `ClusterError` when a later release wrote it.
std::optional<Fields> decode_fields(std::string_view text, std::string_view path);

/// The field `time`, in seconds since 1970.
std::optional<std::chrono::seconds> time_in(const Fields& fields);

std::string encode_stop_order(const StopOrder& order);

/// A damaged order still stops, and a damaged claim is still taken.
StopOrder decode_stop_order(std::string_view text, std::string_view path);
Started decode_started(std::string_view text, std::string_view path);

/// These count as absent when damaged.
std::optional<Receipt> decode_receipt(std::string_view text, std::string_view path);
std::optional<End> decode_end(std::string_view text, std::string_view path);

}  // namespace hpclaunch::store
