//! JSON for people. It works on the text, so keys keep their order and numbers their digits.

use maud::{Markup, PreEscaped, Render, html};
use tenko_schemas::{clip, printable};

use crate::parts::several;

/// Deeper values stay on one line, so that indentation cannot outgrow the text.
const DEEPEST: usize = 16;
/// Past this, colours would be more elements than a browser lays out at once.
const COLOURED_BYTES: usize = 32 * 1024;
const SHOWN_BYTES: usize = 4 << 20;
/// The browser lays out only the blocks that are in sight.
const BLOCK_BYTES: usize = 16 * 1024;

pub fn formatted(json: &str) -> Markup {
    let mut out = Blocks { html: String::new(), block_start: 0 };
    let (mut rest, mut depth) = (json.trim(), 0_usize);
    while !rest.is_empty() && out.html.len() < SHOWN_BYTES {
        let token = clip(first_token(rest), SHOWN_BYTES);
        rest = rest[token.len()..].trim_start();
        let is_indented = depth <= DEEPEST;
        match token {
            "{" | "[" if rest.starts_with(['}', ']']) => {
                out.html.extend([token, &rest[..1]]);
                rest = rest[1..].trim_start();
            }
            "{" | "[" | "," => {
                depth += usize::from(token != ",");
                out.html += token;
                out.break_line_if(depth <= DEEPEST, depth);
            }
            "}" | "]" => {
                depth = depth.saturating_sub(1);
                out.break_line_if(is_indented, depth);
                out.html += token;
            }
            ":" => out.html += ": ",
            _ if json.len() > COLOURED_BYTES => out.text(token),
            _ => {
                let kind = if token.starts_with('"') { "string" } else { "literal" };
                out.html.extend(["<span class=\"", if rest.starts_with(':') { "key" } else { kind }, "\">"]);
                printable(token).render_to(&mut out.html);
                out.html += "</span>";
            }
        }
    }
    html! {
        pre.json tabindex="0" { span.block { (PreEscaped(out.html)) } }
        @if !rest.is_empty() { p.warning { (several(rest.len() as u64, "more byte")) " are not shown." } }
    }
}

fn first_token(json: &str) -> &str {
    let bytes = json.as_bytes();
    let length = match bytes[0] {
        b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
        b'"' => {
            let mut at = 1;
            while bytes.get(at).is_some_and(|byte| *byte != b'"') {
                at += 1 + usize::from(bytes[at] == b'\\');
            }
            at + 1
        }
        _ => bytes.iter().position(|byte| b"{}[],: \t\r\n".contains(byte)).unwrap_or(bytes.len()),
    };
    clip(json, length)
}

struct Blocks {
    html: String,
    block_start: usize,
}

impl Blocks {
    fn break_line_if(&mut self, is_wanted: bool, depth: usize) {
        if is_wanted {
            self.html.push('\n');
            self.end_a_full_block();
            self.html.extend(std::iter::repeat_n("  ", depth));
        }
    }

    fn text(&mut self, mut text: &str) {
        loop {
            let part = clip(text, BLOCK_BYTES);
            printable(part).render_to(&mut self.html);
            text = &text[part.len()..];
            if text.is_empty() {
                return;
            }
            self.end_a_full_block();
        }
    }

    fn end_a_full_block(&mut self) {
        if self.html.len() - self.block_start >= BLOCK_BYTES {
            self.html += "</span><span class=\"block\">";
            self.block_start = self.html.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a reader sees.
    fn shown(json: &str) -> String {
        let html = formatted(json).into_string();
        let text: String = html.split('<').filter_map(|part| Some(part.split_once('>')?.1)).collect();
        text.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">")
    }

    #[test]
    fn it_is_indented_with_its_order_digits_and_markup_kept() {
        let json = r#" {"z":[1.50, 12345678901234567890123,{ }],"a" : "<b>\"é, ]\\"}"#;
        let wanted =
            "{\n  \"z\": [\n    1.50,\n    12345678901234567890123,\n    {}\n  ],\n  \"a\": \"<b>\\\"é, ]\\\\\"\n}";
        assert_eq!(shown(json), wanted);
    }

    #[test]
    fn a_large_value_is_whole_and_means_the_same() {
        let value = serde_json::json!({"rows": vec![["点<", "呼"]; 20_000], "text": "é".repeat(200_000)});
        assert_eq!(serde_json::from_str::<serde_json::Value>(&shown(&value.to_string())).unwrap(), value);
    }

    #[test]
    fn depth_and_length_are_bounded() {
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        assert!(shown(&deep).len() < deep.len() + 1000);
        let wide = shown(&format!("[[[[[[[[{}1]]]]]]]]", "1,".repeat(1 << 19)));
        assert!(wide.len() < SHOWN_BYTES + 1000 && wide.ends_with("are not shown."));
    }
}
