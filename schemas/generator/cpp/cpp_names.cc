#include "schemas/generator/cpp/cpp_names.h"

#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::schema::cpp {
namespace {

constexpr const char* kReserved =
    // Keywords.
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t "
    "char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr "
    "constinit continue decltype default delete do double dynamic_cast else enum explicit export "
    "extern false float for friend goto if inline int long mutable namespace new noexcept not "
    "not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "return short signed sizeof static static_assert static_cast struct switch template this "
    "thread_local throw true try typedef typeid typename typeof union unsigned using virtual void "
    "volatile wchar_t while xor xor_eq "
    // Keywords of GCC and Clang. Those with two underscores at each end are found by that.
    "_Alignas _Alignof _Atomic _BitInt _Bool _Complex _Float16 _Float32 _Float64 _Float128 "
    "_Generic "
    "_Imaginary _Nonnull _Noreturn _Nullable _Pragma _Static_assert _Thread_local __alignof __asm "
    "__attribute __complex __const __cplusplus __decltype __float128 __imag __inline __int128 "
    "__null __real __restrict __signed __thread __typeof __volatile "
    // What generated code names without qualification.
    "std size_t int8_t uint8_t int16_t uint16_t int32_t uint32_t int64_t uint64_t "
    // Macros of the C library and the compiler that read like ordinary names.
    "assert errno offsetof alloca stdin stdout stderr linux unix i386 NULL EOF BUFSIZ NAN INFINITY "
    "NDEBUG TRUE FALSE BIG_ENDIAN LITTLE_ENDIAN BYTE_ORDER EXIT_SUCCESS EXIT_FAILURE SEEK_SET "
    "SEEK_CUR SEEK_END EACCES EAGAIN EBUSY EDOM EEXIST EINTR EINVAL EIO ENOENT ENOMEM EPERM EPIPE "
    "ERANGE ETIMEDOUT SIGINT SIGKILL SIGTERM CHAR_MIN CHAR_MAX INT_MIN INT_MAX LONG_MIN LONG_MAX "
    "SIZE_MAX RAND_MAX PATH_MAX NAME_MAX LINE_MAX math_errhandling sched_priority";

// What the headers that generated code includes have in the global namespace, as far as it reads
// like the name of a namespace or a table.
constexpr const char* kGlobals =
    "FILE abi abort abs access acct acos alarm asin atan atexit brk ceil chdir chown chroot clock "
    "clone close cos crypt ctime daemon daylight div dup environ erf exit exp finite floor fma "
    "fork free fsync gamma hypot index jn labs link log log10 log2 malloc nan nice obstack pause "
    "pipe pow printf profil puts qsort rand random read realpath remainder remove rename revoke "
    "rewind rindex round scanf select sigevent sin sleep sqrt swab symlink sync syscall sysconf "
    "system tan time timespec timeval timex timezone tm tmpfile trunc truncate uint ulong unlink "
    "unshare ushort write yn clock_t dev_t div_t gid_t id_t key_t locale_t mode_t off_t pid_t "
    "register_t time_t timer_t uid_t";

std::string Stem(const std::string& name) { return name.substr(0, name.find_last_not_of('_') + 1); }

bool IsGlobal(const std::string& name) {
  static const std::set<std::string> globals = absl::StrSplit(kGlobals, ' ');
  return globals.contains(name);
}

// Also keeps clear of a name that we declare beside it.
std::string EscapeBeside(const std::string& name, const char* ours) {
  return Stem(name) == ours ? name + "_" : Escape(name);
}

std::string StringLiteral(const std::vector<uint8_t>& bytes) {
  const std::string text(bytes.begin(), bytes.end());
  std::string literal = "\"" + absl::StrReplaceAll(absl::CEscape(text), {{"?", "\\?"}}) + "\"";
  if (text.find('\0') == std::string::npos) return literal;
  return absl::StrCat("std::string(", literal, ", ", text.size(), ")");
}

// A float, or a struct or an array of nothing but floats, with this number in each.
std::string FilledWith(const EntityType& entity, Type type, double number) {
  std::vector<std::string> parts;
  if (const uint16_t length = std::exchange(type.array_length, 0); length != 0) {
    parts.assign(length, FilledWith(entity, type, number));
    return "{{" + absl::StrJoin(parts, ", ") + "}}";
  }
  if (type.kind != Kind::kStruct) return FloatLiteral(type.kind, number);
  for (const Field& member : entity.CompositeOf(type).fields)
    parts.push_back(FilledWith(entity, member.type, number));
  return "{" + absl::StrJoin(parts, ", ") + "}";
}

std::string EnumLiteral(const Enum& definition, int64_t number) {
  const std::string type = Names(definition.name).full;
  for (const EnumValue& value : definition.values) {
    if (value.value == number) return type + "::" + Escape(value.name);
  }
  return absl::StrCat("static_cast<", type, ">(", IntegerLiteral(definition.kind, number), ")");
}

}  // namespace

std::string Escape(const std::string& name) {
  static const std::set<std::string> reserved = absl::StrSplit(kReserved, ' ');
  const bool built_in = (name.starts_with("__") && name.ends_with("__")) ||
                        name.starts_with("__builtin_") || name.starts_with("__has_") ||
                        name.starts_with("__is_");
  return built_in || reserved.contains(Stem(name)) ? name + "_" : name;
}

bool InCapitals(const std::string& name) {
  return absl::ascii_isupper(name[0]) && std::ranges::none_of(name, absl::ascii_islower);
}

std::string CppScope::Take(std::string name) {
  while (!taken_.insert(name).second) name += "_";
  return name;
}

Names::Names(const std::string& full_name) {
  std::vector<std::string> parts = absl::StrSplit(full_name, '.');
  own = EscapeBeside(parts.back(), "codec");
  for (std::string& part : parts) part = EscapeBeside(part, "mb");
  // At the top, a namespace may add to one of a library's, but a table's tag may not.
  const std::string top = Stem(parts[0]);
  if (IsGlobal(top) || (parts.size() == 1 && (top == "absl" || top == "mirrorbus")))
    parts[0] += "_";
  tag = parts.back();
  tag_space = absl::StrJoin(parts.begin(), parts.end() - 1, "::");
  full_tag = (tag_space.empty() ? "" : "::" + tag_space) + "::" + tag;
  space = tag_space.empty() ? "mb" : tag_space + "::mb";
  full = "::" + space + "::" + own;
}

bool Reaches(const EntityType& entity, int32_t from, int32_t to) {
  std::set<int32_t> seen = {from};
  std::vector<int32_t> pending = {from};
  while (!pending.empty()) {
    const Composite& composite = entity.composites[pending.back()];
    pending.pop_back();
    for (const Field& field : composite.fields) {
      if (!IsComposite(field.type.kind)) continue;
      if (field.type.index == to) return true;
      if (seen.insert(field.type.index).second) pending.push_back(field.type.index);
    }
  }
  return false;
}

FieldSpelling::FieldSpelling(const EntityType& entity, int32_t owner, const Field& field,
                             std::string codec_prefix)
    : entity_(entity),
      owner_(owner),
      field_(field),
      type_(field.type),
      prefix_(std::move(codec_prefix)) {}

std::string FieldSpelling::ElementType() const {
  if (!field_.entity_ref.empty())
    return "::mirrorbus::EntityRef<" + Names(field_.entity_ref).full_tag + ">";
  if (IsComposite(type_.kind)) return Names(entity_.CompositeOf(type_).name).full;
  if (type_.is_enum()) return Names(entity_.EnumOf(type_).name).full;
  return type_.kind == Kind::kString ? "std::string" : ScalarTypeName(type_.kind);
}

std::string FieldSpelling::ValueType() const {
  if (type_.vector) return "std::vector<" + ElementType() + ">";
  if (type_.optional) return "std::optional<" + ElementType() + ">";
  if (type_.array_length == 0) return ElementType();
  return absl::StrCat("std::array<", ElementType(), ", ", type_.array_length, ">");
}

std::string FieldSpelling::MemberType() const {
  // Of two tables that hold each other, one is incomplete while the other is defined.
  const bool boxed =
      type_.kind == Kind::kTable &&
      (!type_.vector || (type_.index != owner_ && Reaches(entity_, type_.index, owner_)));
  if (boxed) return "::mirrorbus::Box<" + ValueType() + ">";
  const bool has_none = type_.kind == Kind::kUnion && !type_.vector;
  return MayBeAbsent() && !has_none ? "std::optional<" + ValueType() + ">" : ValueType();
}

bool FieldSpelling::MayBeAbsent() const {
  return field_.storage != Storage::kFixed && !field_.required && !field_.default_value;
}

std::string FieldSpelling::ElementCodec() const {
  if (type_.kind == Kind::kString) return prefix_ + "Text";
  if (type_.quantiser) {
    return absl::StrCat(prefix_, type_.is_quaternion() ? "Quaternion<" : "Quantised<",
                        ElementType(), ", ", prefix_, "Layout<",
                        Names(entity_.composites[owner_].name).full, ">::", QuantiserName(), ">");
  }
  const char* codec = type_.kind == Kind::kTable   ? "TableCodec"
                      : type_.kind == Kind::kUnion ? "Union"
                                                   : "Plain";
  return absl::StrCat(prefix_, codec, "<", ElementType(), ">");
}

std::string FieldSpelling::Codec() const {
  if (!type_.vector && !type_.optional) return ElementCodec();
  const char* wrapper = type_.optional ? "Optional" : HasFixedSize(type_.kind) ? "Packed" : "List";
  return absl::StrCat(prefix_, wrapper, "<", ElementCodec(), ">");
}

std::string FieldSpelling::QuantiserName() const { return absl::StrCat("kQuantiser", field_.id); }

std::string FieldSpelling::Initialiser() const {
  if (!field_.default_value || type_.vector || type_.optional) return "{}";
  if (type_.kind == Kind::kString) return " = " + StringLiteral(*field_.default_value);
  if (type_.kind == Kind::kStruct && type_.quantiser) {
    // Zeros may be out of range.
    const double nearest = type_.quantiser->Decode(type_.quantiser->Encode(0));
    if (nearest != 0) return " = " + FilledWith(entity_, type_, nearest);
  }
  if (!IsScalar(type_.kind)) return "{}";
  uint8_t plain[8];
  Unpack(entity_, type_, field_.default_value->data(), plain);
  if (type_.kind == Kind::kBool) return " = " + ScalarText(type_.kind, plain);
  if (IsFloat(type_.kind)) return " = " + FloatLiteral(type_.kind, LoadFloat(type_.kind, plain));
  const int64_t number = LoadInteger(type_.kind, plain);
  if (!field_.entity_ref.empty())
    return " = " + ElementType() + "::FromBits(" + IntegerLiteral(type_.kind, number) + ")";
  return " = " + (type_.is_enum() ? EnumLiteral(entity_.EnumOf(type_), number)
                                  : IntegerLiteral(type_.kind, number));
}

std::string ScalarTypeName(Kind kind) {
  static constexpr std::array kNames = {"bool",     "int8_t",  "uint8_t",  "int16_t",
                                        "uint16_t", "int32_t", "uint32_t", "int64_t",
                                        "uint64_t", "float",   "double"};
  return kNames[static_cast<size_t>(kind)];
}

std::string IntegerLiteral(Kind kind, int64_t value) {
  if (kind == Kind::kUint64 && value < 0) return absl::StrCat(static_cast<uint64_t>(value), "U");
  return value == INT64_MIN ? "(-9223372036854775807 - 1)" : absl::StrCat(value);
}

std::string FloatLiteral(Kind kind, double value) {
  const std::string limits = "std::numeric_limits<" + ScalarTypeName(kind) + ">::";
  if (std::isnan(value)) return limits + "quiet_NaN()";
  if (std::isinf(value)) return (value < 0 ? "-" : "") + limits + "infinity()";
  uint8_t plain[8];
  SaveFloat(kind, value, plain);
  std::string text = ScalarText(kind, plain);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return kind == Kind::kFloat ? text + "F" : text;
}

}  // namespace mirrorbus::schema::cpp
