//! The form in which text is compared.

/// The plain letter of each character from U+00C0 on, or a dot if it has none.
const PLAIN_LETTERS: &[u8] = b"\
    aaaaaa.ceeeeiiii.nooooo..uuuuy..aaaaaa.ceeeeiiii.nooooo..uuuuy.yaaaaaaccccccccdd..eeeeeeeeeegggg\
    gggghh..iiiiiiiii...jjkk.llllll....nnnnnn...oooooo..rrrrrrsssssssstttt..uuuuuuuuuuuuwwyyyzzzzzz.";

/// Takes case, Latin accents and full width off a character. A lone accent leaves nothing.
pub fn fold_char(c: char) -> Option<char> {
    let plain = match c {
        '\u{300}'..='\u{36f}' => return None,
        '\u{c0}'..='\u{17f}' if PLAIN_LETTERS[c as usize - 0xc0] != b'.' => {
            PLAIN_LETTERS[c as usize - 0xc0].into()
        }
        '！'..='～' => char::from_u32(c as u32 - 0xfee0)?,
        '‘' | '’' => '\'',
        'ς' => 'σ',
        _ => c,
    };
    plain.to_lowercase().next()
}

/// Does that to each character of a text.
pub fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let mut remaining = text;
    // ASCII, which most of any text is, goes in whole stretches.
    while let Some(end) = remaining.bytes().position(|byte| !byte.is_ascii()) {
        folded += &remaining[..end];
        let mut after = remaining[end..].chars();
        folded.extend(after.next().and_then(fold_char));
        remaining = after.as_str();
    }
    folded += remaining;
    folded.make_ascii_lowercase();
    folded
}

/// Whether this is Chinese, Japanese, Korean or an emoji, where words need no space between them.
pub fn is_wide(c: char) -> bool {
    c >= '\u{2e80}' && (c.is_alphanumeric() || c >= '\u{1f000}')
}
