//! Where instructions come from: random encodings, and the system's libraries.

use std::fs;

use fastrand::Rng;
use iced_x86::{Decoder, DecoderOptions, Instruction};
use object::{Object, ObjectSection};

pub type Encoded = (Instruction, Vec<u8>);

/// Any valid instruction. Every kind of prefix is common, and so are RIP-relative operands.
pub fn any_instruction(random: &mut Rng) -> Encoded {
    let family = random.u8(..16);
    loop {
        let mut bytes = Vec::new();
        if family < 13 {
            bytes.extend(
                random
                    .choice([0x66, 0x66, 0xf2, 0xf3, 0xf0, 0x3e])
                    .filter(|_| random.u8(..3) == 0),
            );
            bytes.extend(Some(random.u8(0x40..0x50)).filter(|_| random.bool()));
        }
        let any = random.u8(..);
        match family {
            // Arithmetic, then shifts and other partial writers of the flags, then their readers.
            0..=2 => bytes.push(any & 0x3f),
            3 => bytes.extend(random.choice([
                0xc0, 0xc1, 0xd1, 0xd2, 0xd3, 0xf5, 0xf7, 0xfe, 0xff, 0x9e, 0x9f,
            ])),
            4 => bytes.extend([0x0f, any & 0xf | random.choice([0x40, 0x90]).unwrap()]),
            5..=8 => bytes.push(any),
            9 | 10 => bytes.extend([0x0f, any]),
            11 => bytes.extend([0x0f, 0x38, any]),
            12 => bytes.extend([0x0f, 0x3a, any]),
            13 => bytes.extend([0xc5, random.u8(..), any]),
            14 => bytes.extend([0xc4, random.u8(..) & 0xe3, random.u8(..), any]),
            _ => bytes.extend([
                0x62,
                random.u8(..) & 0xf3,
                random.u8(..) | 4,
                random.u8(..),
                any,
            ]),
        }
        let modrm = random.u8(..);
        bytes.extend(random.choice([modrm, modrm | 0xc0, modrm & 0x38 | 5]));
        bytes.extend((0..12).map(|_| random.u8(..) * u8::from(random.u8(..4) > 0)));
        let instruction = Decoder::new(64, &bytes, DecoderOptions::NONE).decode();
        if !instruction.is_invalid() {
            bytes.truncate(instruction.len());
            return (instruction, bytes);
        }
    }
}

/// The text of each shared library that this program runs with, or its own if it has none.
pub fn system_code() -> Vec<Vec<u8>> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let libraries = maps
        .lines()
        .filter(|line| line.contains(" r-xp ") && line.contains(".so"));
    let mut paths: Vec<_> = libraries
        .filter_map(|line| Some(&line[line.find('/')?..]))
        .collect();
    paths.sort_unstable();
    paths.extend(paths.is_empty().then_some("/proc/self/exe"));
    let text = |path| {
        let file = fs::read(path).unwrap();
        let elf = object::File::parse(&*file).unwrap();
        elf.section_by_name(".text")
            .unwrap()
            .data()
            .unwrap()
            .to_vec()
    };
    paths.into_iter().map(text).collect()
}

/// The instructions from a random place in `text` on.
pub fn run_of<'a>(text: &'a [u8], random: &mut Rng) -> impl Iterator<Item = Encoded> + use<'a> {
    let text = &text[random.usize(..text.len())..];
    // Decoding falls into step with the real boundaries within a few instructions.
    let decoded = Decoder::new(64, text, DecoderOptions::NONE)
        .into_iter()
        .skip(8);
    decoded.map(|it| (it, text[it.ip() as usize..it.next_ip() as usize].to_vec()))
}
